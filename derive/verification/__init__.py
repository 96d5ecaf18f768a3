"""The claims of the papers, checked one by one."""
