"""File readers: delimited text, workbooks, SPSS, JSON and data frames."""
