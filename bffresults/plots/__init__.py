"""One module for each figure. They draw what `stats` has computed."""
