"""Chains that remember more than one label: a finite automaton carries what their past was."""
