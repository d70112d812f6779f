"""The nightly job. nightly.py has its steps, and says what it commits and when."""
