"""Presentation of result records: text and HTML summaries, exported tables, and the methods paragraph."""
