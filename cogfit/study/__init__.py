"""Studies of many participants: individual fits, group tests and the results that combine them."""
