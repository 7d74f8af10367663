"""Pure numerics: no ports, clocks or printing."""
