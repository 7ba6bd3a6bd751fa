"""Reads handwritten digits over HTTP, with a support vector machine behind FastAPI.

As a script, it serves the model on a free port and tries it on images that it has not seen.
To leave it running, use `covey serve run digits:app` in this folder, and open /docs.
"""

import json
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from covey import serve

PIXELS = 8 * 8
BATCH = 16

api = FastAPI(title="Digits")


class Image(BaseModel):
    # Row by row, from 0 for white to 16 for black.
    pixels: list[float]


@serve.ingress(api)
class Reader:
    def __init__(self, model: SVC) -> None:
        self.model = model

    # The model reads a batch of images in little more time than one.
    @serve.batch(max_batch_size=BATCH, batch_wait_timeout_s=0.002)  # type: ignore[misc]
    async def predict(self, images: list[list[float]]) -> list[int]:
        return [int(digit) for digit in self.model.predict(images)]

    @api.post("/read")
    async def read(self, image: Image) -> dict[str, int]:
        # Checked here, since one bad image would fail all the others in its batch.
        if len(image.pixels) != PIXELS or not all(0 <= pixel <= 16 for pixel in image.pixels):
            raise HTTPException(422, f"an image has {PIXELS} pixels, each from 0 to 16")
        return {"digit": await self.predict(image.pixels)}


train_images, test_images, train_digits, test_digits = train_test_split(
    *load_digits(return_X_y=True), random_state=0
)
trained = SVC(gamma=0.001).fit(train_images, train_digits)
app = serve.deployment(Reader, max_ongoing_requests=2 * BATCH).bind(trained)


def main() -> None:
    serve.start(http_options={"port": 0})
    serve.run(app)
    url = f"http://{serve.status().listeners[0].address}/read"

    def ask(pixels: Any) -> int:
        body = json.dumps({"pixels": pixels.tolist()}).encode()
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request) as response:
            return int(json.load(response)["digit"])

    with ThreadPoolExecutor(BATCH) as clients:
        right = sum(list(clients.map(ask, test_images)) == test_digits)
    print(f"read {right} of {len(test_digits)} digits correctly")
    serve.shutdown()


if __name__ == "__main__":
    main()
