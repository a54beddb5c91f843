"""Devices by releases, as a table and as a page."""
