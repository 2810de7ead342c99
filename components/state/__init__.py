"""The page's settings and the reducer that changes them."""
