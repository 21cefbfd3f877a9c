"""MS MARCO (Bajaj et al., 2016): answering a query from passages, and ranking them."""

CREDIT = "Microsoft"
LICENCE = "for non-commercial research only"
SERVER = "https://msmarco.z22.web.core.windows.net"
