"""One study on many machines, through Ansible."""
