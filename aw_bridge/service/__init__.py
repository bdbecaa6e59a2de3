"""`serve --http`: a world as a service that a team can share."""
