"""The training stages of DLDP."""
