"""Results and answers as text, plots, pages and files."""
