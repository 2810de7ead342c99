"""The package of `cogfit.own.files`, whose import path is a released name."""
