"""Which Chromium to run, and how it is set up so that its only way out is the gateway."""

import os
import shutil
from pathlib import Path
from typing import Any

from gateway.browser.errors import unavailable
from gateway.browser.proxy_logins import PROXY_DOMAIN
from gateway.model.outcome import Refusal
from gateway.policy.schema.browser import Browser

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
# The gateway's own environment can hold the secrets that it keeps from agents.
_INHERITED = ("PATH", "LANG", "LANGUAGE", "LC_ALL", "TZ", "LD_LIBRARY_PATH", "FONTCONFIG_PATH")
_DISPLAY = ("DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR", "XAUTHORITY")
# Chromium refuses port 9 itself, so the services that have no off switch never send a byte.
_NOWHERE = "https://nowhere.invalid:9/"
FEATURES_OFF = (
    # These call the vendor, or the local network.
    "AimEnabled",
    "AutofillServerCommunication",
    "CertificateTransparencyComponentUpdater",
    "LensOverlay",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PreconnectToSearch",
    "Translate",
    "WebRtcHideLocalIpsWithMdns",
    # These send a request that the agent did not ask for.
    "HttpsFirstBalancedModeAutoEnable",
    "HttpsUpgrades",
    # These keep a renderer running for an address bar that nobody uses.
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxPopup",
    # This puts the vendor's notice among a page's own words.
    "GenerateXSLTWarningBanner",
    # These break automation clients.
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "PaintHolding",
)
_SWITCHES = (
    "--remote-debugging-pipe",
    "--enable-automation",  # navigator.webdriver is true
    # No name or address resolves but the proxy's, so whatever skips the proxy reaches nothing.
    f"--host-resolver-rules=MAP *.{PROXY_DOMAIN} 127.0.0.1, MAP * ~NOTFOUND",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--use-fake-device-for-media-stream",  # a client can grant itself the camera
    f"--disable-features={','.join(FEATURES_OFF)}",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-field-trial-config",
    "--disable-sync",
    "--metrics-recording-only",
    f"--component-updater=url-source={_NOWHERE}",
    f"--gaia-url={_NOWHERE}",
    f"--gcm-checkin-url={_NOWHERE}",
    "--no-default-browser-check",
    "--no-first-run",
    "--disable-search-engine-choice-screen",
    "--hide-crash-restore-bubble",
    "--password-store=basic",  # a profile must open with no desktop keyring
    "--use-mock-keychain",
    "--allow-pre-commit-input",
    "--disable-back-forward-cache",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-dev-shm-usage",
    "--disable-hang-monitor",
    "--disable-popup-blocking",
    "--disable-prompt-on-repost",
    "--force-color-profile=srgb",
    "--window-size=1280,860",
    f"--disk-cache-size={128 * 2**20}",
)


async def find(settings: Browser) -> str:
    if settings.executable:
        if found := shutil.which(settings.executable):
            return found
        detail = "The policy's browser.executable is not a program that the gateway can run."
        raise unavailable("no_browser", detail, "Correct it, or leave it out to search PATH.")
    if found := next(filter(None, map(shutil.which, _PROGRAMS)), None):
        return found
    from playwright.async_api import async_playwright

    async with async_playwright() as playwright:
        if found := shutil.which(playwright.chromium.executable_path):
            return found
    raise unavailable(
        "no_browser",
        "Browser sessions need Chromium, and the gateway's machine has none.",
        "Install it with `apt install chromium` or `playwright install chromium`, "
        "or set browser.executable in the policy.",
    )


def switches(settings: Browser, data: Path, scratch: Path) -> list[str]:
    chosen = [*_SWITCHES, f"--user-data-dir={data}", f"--disk-cache-dir={scratch / 'cache'}"]
    features = (
        "CDPScreenshotNewSurface",  # or one of a tab behind another never ends
        "WebMCP",  # a Chromium that lacks it ignores the name
        f"StorageQuotaSettings:PoolSizeBytes/{settings.max_storage}",  # or most of the disk
    )
    chosen.append(f"--enable-features={','.join(features)}")
    # Or garbage alone passes the limit: V8 sizes its heap by the machine, and puts off collecting
    # in a page's first seconds.
    heap = min(settings.max_memory // 2**20, 4096)
    chosen.append(f"--js-flags=--max-old-space-size={heap} --memory-saver-mode")
    if settings.headless:
        # The window that nobody sees would still animate its tabs. A page's own are not touched.
        chosen += ["--headless", "--mute-audio", "--animation-duration-scale=0"]
    if not settings.sandbox or os.geteuid() == 0:
        chosen.append("--no-sandbox")
    return [*chosen, "about:blank"]


def environment(settings: Browser, scratch: Path) -> dict[str, str]:
    names = _INHERITED if settings.headless else _INHERITED + _DISPLAY
    cookie = {} if settings.headless else {"XAUTHORITY": os.path.expanduser("~/.Xauthority")}
    inherited = {name: os.environ[name] for name in names if name in os.environ}
    return {**cookie, **inherited, "HOME": str(scratch), "TMPDIR": str(scratch)}


def preferences(proxy: str, roots: list[str], downloads: Path) -> dict[str, Any]:
    """Written before every start. Unlike a command line, no other user can read them."""
    closed = ("file", "chrome", "chrome-untrusted", "chrome-extension", "chrome-search", "devtools")
    return {
        "proxy": {"mode": "fixed_servers", "server": proxy, "bypass_list": "<-loopback>"},
        # A real root. The switch that takes a key's hash accepts any chain that merely lists it.
        "certificates": {"ca_certificates": roots},
        "ssl": {"error_override_allowed": False},
        "policy": {"url_blocklist": [*(f"{scheme}://*" for scheme in closed), "view-source:*"]},
        "select_file_dialogs": {"allowed": False},
        "download": {"default_directory": str(downloads)},
        "plugins": {"always_open_pdf_externally": True},  # the viewer is a privileged page
        "net": {"network_prediction_options": 2},
        "alternate_error_pages": {"enabled": False},
        "autofill": {"profile_enabled": False, "credit_card_enabled": False},
        "credentials_enable_service": False,
        "profile": {"password_manager_leak_detection": False},  # it runs with the manager off too
        "safebrowsing": {"enabled": False},
        "search": {"suggest_enabled": False},
        "signin": {"allowed": False, "allowed_on_next_startup": False},
        "browser": {"enable_spellchecking": False},
        "spellcheck": {"dictionaries": [], "dictionary": ""},
        "translate": {"enabled": False},
    }


def failure(output: str) -> Refusal:
    """Why Chromium did not start. Its own words go to the gateway's log, not to the agent."""
    if "sandbox" in output.lower() or "namespace" in output.lower():
        return unavailable(
            "no_sandbox",
            "Chromium cannot start its sandbox, which needs user namespaces.",
            "In a container, use Doorstep's seccomp profile: "
            "`--security-opt seccomp=seccomp.json`. On a host, allow unprivileged user namespaces. "
            "`browser.sandbox: false` does without, and leaves the home open to a hostile page.",
        )
    if "X server" in output or "$DISPLAY" in output:
        detail = "Chromium has no display to open its window on."
        return unavailable("no_display", detail, "Set DISPLAY, or `browser.headless: true`.")
    detail = "Chromium did not start, or not within browser.start_timeout."
    return unavailable("browser_failed", detail, "The gateway's output has Chromium's own words.")
