"""Firefox, through Selenium and geckodriver."""
