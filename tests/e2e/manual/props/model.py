"""The reader's application."""

from covey import serve


@serve.deployment
def greet(request):
    return "hello"


app = greet.bind()
