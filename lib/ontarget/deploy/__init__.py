"""Take a remedy to other programs: `applied` and `export`."""
