"""Finds near neighbours fast, by a walk on compact codes."""
