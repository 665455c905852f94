"""The joint model of entities and relations."""
