import time

from django.http import Http404, HttpResponse
from django.urls import path

PRODUCTS = {"hat", "boots"}


def product(request, name):
    time.sleep(0.3)  # stands in for a render
    if name not in PRODUCTS:
        raise Http404
    return HttpResponse(f"<h1>{name}</h1>")


urlpatterns = [path("products/<name>", product)]
