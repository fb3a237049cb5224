import copy
import os

from django.http import HttpResponse
from django.template import engines
from django.urls import path

PAGE = engines["django"].from_string("{% for i in items %}{{ i.name }} {{ i.price }}{% endfor %}")


def audit_cart(items):
    return [copy.deepcopy(items) for _ in range(8)]


def show_cart(request):
    items = [{"name": f"item {n}", "price": n * 3} for n in range(100)]
    if "AUDIT" in os.environ:
        audit_cart(items)
    return HttpResponse(PAGE.render({"items": items}, request))  # LINE show_cart


urlpatterns = [path("cart", show_cart)]
