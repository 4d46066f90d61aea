"""Replaced models, kept so that saved fits keep their answers. Nothing that they compute may change."""
