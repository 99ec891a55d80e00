"""Where and when values lie: axes, calendars, distances, areas and sampling at points."""
