"""Uses verify.html as a reader does. .ci/checks/browser.sh builds it and runs this."""

import hashlib
import json
import os
import shutil
import tempfile
import unittest
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

FIXTURES = Path("fixtures").resolve()
CASES = FIXTURES / "format1" / "cases"
HISTORY = FIXTURES / "format1" / "history"
DATED = FIXTURES / "dated"
BUNDLE = ".odexa.tar.zst"
PATIENCE = 120

# Waits for the end of the check, and returns what the cards hold.
RESULTS = """
const finish = arguments[0], overall = document.getElementById("overall");
const look = () => {
  if (!["done", "stopped"].includes(overall.dataset.state)) return setTimeout(look, 5);
  finish([...document.querySelectorAll("#results article")].map((card) => ({ ...JSON.parse(card.dataset.verdict), text: card.textContent })));
};
look();
"""


def case(folder, name):
    return folder / (name + BUNDLE), folder / (name + ".trust.json")


class PageTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.downloads = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        options = webdriver.ChromeOptions()
        options.add_argument("--headless=new")
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")  # Chromium has none for root
        options.add_experimental_option("prefs", {"download.default_directory": str(cls.downloads)})
        options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
        cls.browser = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        cls.addClassCleanup(cls.browser.quit)
        cls.browser.set_script_timeout(PATIENCE)
        cls.wait = WebDriverWait(cls.browser, PATIENCE, poll_frequency=0.05)
        cls.url = Path(os.environ["PAGE"]).as_uri()
        cls.browser.get("about:blank")
        cls.browser.get_log("performance")  # Chromium's own start page
        cls.browser.get(cls.url)

    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.start_again()

    def tearDown(self):
        """No test may cause a request, a refusal by the page's policy, or an error in a script."""
        for entry in self.browser.get_log("performance"):
            event = json.loads(entry["message"])["message"]
            if event["method"] == "Network.requestWillBeSent":
                url = event["params"]["request"]["url"]
                self.assertTrue(url == self.url or url.startswith(("blob:", "data:")), url)
        self.assertEqual([entry for entry in self.browser.get_log("browser") if entry["level"] == "SEVERE"], [])

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def start_again(self, profile=""):
        self.browser.execute_script("document.getElementById('profile').value = arguments[0]; document.getElementById('clear').click()", profile)

    def results(self):
        return self.browser.execute_async_script(RESULTS)

    def choose(self, *paths, chooser="#files"):
        self.find(chooser).send_keys("\n".join(map(str, paths)))
        return self.results()

    def drop(self, *paths):
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            self.browser.execute_cdp_cmd("Input.dispatchDragEvent", {"type": step, "x": 100, "y": 100, "data": data})
        return self.results()

    def make_pack(self):
        """Both sides of a fork, in a subfolder, beside files that are not evidence."""
        pack = self.scratch / "pack"
        (pack / "bundles").mkdir(parents=True)
        shutil.copy(HISTORY / "trust.json", pack)
        for name in ("second", "fork"):
            shutil.copy(HISTORY / (name + BUNDLE), pack / "bundles")
        (pack / "index.html").write_text("<p>index</p>")
        (pack / "SHA256SUMS").write_text("")
        return pack

    def open_report(self):
        """Follows the link that has the focus, and returns to the page when the test ends."""
        page = self.browser.current_window_handle
        self.browser.switch_to.active_element.send_keys(Keys.ENTER)
        self.wait.until(lambda browser: len(browser.window_handles) == 2)
        self.browser.switch_to.window(next(handle for handle in self.browser.window_handles if handle != page))
        self.addCleanup(self.browser.switch_to.window, page)
        self.addCleanup(self.browser.close)
        self.wait.until(lambda browser: browser.find_elements(By.TAG_NAME, "footer"))

    def test_a_valid_bundle_and_its_saved_report(self):
        bundle, trust = case(CASES, "kept-too-long")
        self.assertEqual(self.choose(bundle), [])
        self.assertIn("no trust file yet", self.find("#detail").text)
        [result] = self.choose(trust)
        self.assertIn("Valid. Was the content kept too long? Yes.", result["text"])
        self.assertEqual(self.find("#headline").text, "1 bundle: 1 valid.")
        self.assertIn("1 with content kept too long", self.find("#detail").text)
        self.assertEqual(self.find("#trust-digest").text, "sha256:" + hashlib.sha256(trust.read_bytes()).hexdigest())
        self.find("#results .save").send_keys(Keys.ENTER)
        saved = self.downloads / "kept-too-long.html"
        self.wait.until(lambda _: saved.exists() and result["snapshot_id"] in saved.read_text())

    def test_a_tampered_bundle_with_markup_in_its_name(self):
        bundle, trust = case(CASES, "kept-too-long")
        data = bytearray(bundle.read_bytes())
        data[len(data) // 2] ^= 1
        tampered = self.scratch / ("<img src=x>" + BUNDLE)
        tampered.write_bytes(data)
        results = self.choose(bundle, tampered, trust)
        self.assertEqual({result["bundle"]: result["valid"] for result in results}, {bundle.name: True, tampered.name: False})
        self.assertEqual(self.find("#headline").text, "2 bundles: 1 valid, 1 not valid.")
        self.assertIn(tampered.name, self.find("#results").text)
        self.assertEqual(self.browser.find_elements(By.TAG_NAME, "img"), [])

    def test_a_stamped_bundle_that_is_dropped(self):
        bundle, trust = case(DATED, "agent-key-lost-after-stamp")
        [result] = self.drop(bundle, trust, f"{bundle}.ers")
        self.assertEqual(result["stamped_at"], "2026-03-01T12:33:20Z")
        self.assertIn("was stamped on 1 Mar 2026 12:33:20 UTC by", result["text"])
        self.assertIn("The stamp is older", result["text"])

    def test_a_pack_shows_its_fork(self):
        results = self.choose(self.make_pack(), chooser="#folder")
        self.assertEqual([(result["valid"], result["history"]) for result in results], [(True, "fork")] * 2)
        self.assertIn("2 contradicted by another bundle", self.find("#detail").text)
        self.assertEqual(self.find("#passed-over summary").text, "Other files, not checked: 2")

    def test_a_dropped_pack_gives_each_bundle_its_stamp(self):
        bundle, trust = case(DATED, "agent-key-lost-after-stamp")
        pack = self.scratch / "the pack é"
        for folder in ("stamped", "bare"):
            (pack / folder).mkdir(parents=True)
            shutil.copy(bundle, pack / folder)
        shutil.copy(f"{bundle}.ers", pack / "stamped")
        shutil.copy(trust, pack / "trust.json")
        stamps = {Path(result["bundle"]).parent.name: result["stamped_at"] for result in self.drop(pack)}
        self.assertEqual(stamps, {"stamped": "2026-03-01T12:33:20Z", "bare": None}, self.find("#overall").text)

    def test_the_keyboard_reaches_everything(self):
        self.choose(*case(CASES, "kept-too-long"))
        self.find("h1").click()
        reached = []
        for _ in range(5):
            webdriver.ActionChains(self.browser).send_keys(Keys.TAB).perform()
            reached.append(self.browser.switch_to.active_element.accessible_name)
        self.assertEqual(reached, ["Choose files", "Choose a folder", "Start again", "More checks", "Open the report of kept-too-long" + BUNDLE])
        self.open_report()
        self.assertEqual(self.find(".answer").text, "Was the content kept too long? Yes.")
        self.assertEqual(self.find(".verdict").value_of_css_property("border-left-width"), "6px")

    def test_a_check_can_be_stopped_and_run_again(self):
        # The button is pressed at the first word of progress.
        self.browser.execute_script("""
            const watcher = new MutationObserver(() => {
              if (!document.getElementById("progress").hasAttribute("value")) return;
              watcher.disconnect();
              document.getElementById("stop").click();
            });
            watcher.observe(document.getElementById("progress"), { attributes: true });""")
        self.assertEqual(self.choose(*case(CASES, "kept-too-long")), [])
        self.assertEqual(self.find("#headline").text, "Stopped.")
        self.find("summary").click()
        self.addCleanup(self.find("summary").click)
        Select(self.find("#profile")).select_by_visible_text("paid")
        [result] = self.results()
        self.assertEqual(result["faults"][0]["code"], "profile_mismatch")

    def test_every_width_and_theme(self):
        names = ("kept-too-long", "truncated")
        self.choose(CASES / "kept-too-long.trust.json", *(CASES / (name + BUNDLE) for name in names))
        self.look_at("verify")
        self.browser.execute_script("document.querySelector('#results .open').focus()")
        self.open_report()
        self.look_at("report")

    def look_at(self, name):
        command = self.browser.execute_cdp_cmd
        for theme, paper in (("light", "255, 255, 255"), ("dark", "20, 24, 29")):
            command("Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": theme}]})
            self.assertIn(paper, self.find("html").value_of_css_property("background-color"))
            for width in (1200, 340):
                command("Emulation.setDeviceMetricsOverride", {"width": width, "height": 1500, "deviceScaleFactor": 1, "mobile": False})
                overflow = self.browser.execute_script("return document.documentElement.scrollWidth - document.documentElement.clientWidth")
                self.assertEqual(overflow, 0, f"{name} at {width} pixels")
                if "SCREENSHOTS" in os.environ:
                    self.browser.save_screenshot(f"{os.environ['SCREENSHOTS']}/{name}-{theme}-{width}.png")
        command("Emulation.clearDeviceMetricsOverride", {})

    def check_case(self, frozen, paths, valid):
        self.start_again(frozen.get("profile", ""))
        [result] = self.choose(*paths)
        self.assertEqual((result["valid"], result["error"]), (valid, None))
        if not valid:
            self.assertIn(frozen["fault"], [fault["code"] for fault in result["faults"]])
        return result

    def test_every_frozen_case_of_format_1(self):
        folder = FIXTURES / "format1"
        cases = json.loads((folder / "cases.json").read_text())
        self.assertEqual(len(cases), 121)
        for frozen in cases:
            with self.subTest(frozen["name"]):
                paths = [folder / frozen[role] for role in ("bundle", "trust", "kept") if role in frozen]
                result = self.check_case(frozen, paths, frozen["valid"])
                if frozen["valid"] and "as_of" not in frozen:
                    figures = frozen["metrics"]
                    self.assertEqual(
                        (result["snapshot_id"], result["retention"], result["findings"], result["unresolved"]),
                        (figures["snapshot_id"], (figures["storage"] or {}).get("retention"), len(figures["findings"]), len(figures["unresolved"])),
                    )

    def test_every_frozen_case_with_dates(self):
        cases = json.loads((DATED / "cases.json").read_text())
        self.assertGreater(len(cases), 30)
        for frozen in cases:
            with self.subTest(frozen["name"]):
                flags = dict(zip(frozen["flags"][::2], frozen["flags"][1::2]))
                stamp = DATED / flags.get("--stamp", frozen["bundle"] + ".ers")
                paths = [DATED / frozen["bundle"], DATED / frozen["trust"]] + [stamp] * stamp.exists()
                result = self.check_case(frozen, paths, frozen["exit"] != 1)
                for member, expected in frozen.get("verify", {}).items():
                    self.assertEqual(result[member], expected, member)
                if "agent" in frozen:
                    self.assertEqual([party["trust"] for party in result["parties"] if party["role"] == "agent"], [frozen["agent"]])
                if "gaps" in frozen:
                    self.assertEqual(result["gaps"], len(frozen["gaps"]))


if __name__ == "__main__":
    unittest.main()
