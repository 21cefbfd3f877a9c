"""Judging candidate outputs."""
