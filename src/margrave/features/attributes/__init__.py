"""The user's own features: a dict, or a list of attribute strings, for each token."""

from margrave.features.attributes.encoder import AttributeEncoder

__all__ = ["AttributeEncoder"]
