"""Private: draws a release as a page, as Markdown and for Allure. It decides nothing."""
