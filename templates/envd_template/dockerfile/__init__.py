"""Builds from a Dockerfile of one stage."""
