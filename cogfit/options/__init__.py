"""Option declarations and value parsers. `cogfit.spec` uses them to declare every option."""
