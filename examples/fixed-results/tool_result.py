import json
import os
import urllib.request


def tool_result(name, arguments, run):
    if gateway := os.environ.get("CACHEEVAL_GATEWAY"):
        call = json.dumps({"name": name, "arguments": arguments}).encode()
        with urllib.request.urlopen(f"{gateway}/cacheeval/result", call) as answer:  # Raises on 404.
            if answer.status == 200:
                return answer.read().decode()
    return run()
