"""Measures releases on devices, into records that gates judge and reports show."""
