"""Looking after a lake: expiring, erasing, rolling back, checking, compacting and vacuuming."""
