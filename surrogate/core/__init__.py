"""What a plugin sees: the kinds of component, what they are given and what they return."""
