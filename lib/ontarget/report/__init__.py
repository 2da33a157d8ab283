"""Tables, figures and notebook views of scored answers."""
