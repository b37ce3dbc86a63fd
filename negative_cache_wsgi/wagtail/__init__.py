"""A Django app that purges what Wagtail publishes. Add it to INSTALLED_APPS."""
