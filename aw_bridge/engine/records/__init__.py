"""An episode's data: keyed tables and a SQL database, which its calls read and change."""
