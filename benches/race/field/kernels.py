"""Kernels as their authors would write them, at the shapes of today's models and scientific codes."""

from field import decoding, prefill, products, science, training

__all__ = ["decoding", "prefill", "products", "science", "training"]
