"""Opens a page from a file in headless Chromium, which can reach no network, and runs a script in it."""

import json
import re
import shutil
import subprocess
from urllib.parse import unquote

import pytest

CHROMIUM = shutil.which("chromium")
FLAGS = [
    "--headless",
    "--no-sandbox",  # it refuses to start as root otherwise
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]

# These go before the page's own script, and after it.
WATCH = """<script>
const faults = [];
addEventListener("error", (event) => faults.push(event.message));
</script>"""
PROBE = """<script>{
const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const texts = (selector) => all(selector).map((node) => node.textContent);
let value;
try { value = (() => { SCRIPT })(); } catch (error) { faults.push(error.stack); }
document.body.dataset.result = encodeURIComponent(JSON.stringify({value, faults}));
}</script>"""


def evaluate(page, script, *, width=1280, dark=False):
    """Returns what `script` returns, and fails on any error in the page."""
    if CHROMIUM is None:
        pytest.skip("there is no chromium")
    text = page.read_text(encoding="utf-8").replace("</head>", WATCH + "</head>", 1)
    probed = page.with_name("probed.html")
    probed.write_text(text + PROBE.replace("SCRIPT", script), encoding="utf-8")
    command = [
        CHROMIUM,
        *FLAGS,
        f"--user-data-dir={page.parent / 'chromium'}",
        f"--window-size={width},900",
        f"--blink-settings=preferredColorScheme={0 if dark else 1}",
        "--dump-dom",
        probed.as_uri(),
    ]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=600)
    found = re.search(r'<body data-result="([^"]*)"', done.stdout)
    assert found, done.stderr
    result = json.loads(unquote(found[1]))
    assert result["faults"] == []
    return result["value"]
