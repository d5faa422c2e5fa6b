"""The components that ship with surrogate. They use its public names only."""
