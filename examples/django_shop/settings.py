import os
import secrets
from pathlib import Path

BASE_DIR = Path(__file__).resolve().parent
SECRET_KEY = secrets.token_hex()  # this shop signs nothing
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "shop.example"]
ROOT_URLCONF = "urls"
MIDDLEWARE = ["django.middleware.common.CommonMiddleware"]

NEGATIVE_CACHE = {
    "enabled": True,
    "dry_run": False,
    "routes": [{"prefix": "/products/", "negative_cache": True, "ignore_params": ["utm_*"]}],
    "sitemaps": [BASE_DIR.parent / "sitemap.xml"],
    "memcached": os.environ.get("MEMCACHED"),
    "statsd": os.environ.get("STATSD"),
}
