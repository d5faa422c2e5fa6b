"""The FMU back end: the C code behind the Functional Mock-up Interface, version 2 or 3."""
