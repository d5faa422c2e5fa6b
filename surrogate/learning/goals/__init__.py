"""What the runs of a study are for. A goal only changes which run is worth making next."""
