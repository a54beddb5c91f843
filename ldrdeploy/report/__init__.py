"""Renders stored records for the terminal and the browser. It decides nothing."""
