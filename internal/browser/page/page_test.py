"""Uses verify.html as a reader does. .ci/checks/browser.sh builds it and runs this."""

import hashlib
import json
import os
import shutil
import subprocess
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


def digest(path):
    return "sha256:" + hashlib.sha256(path.read_bytes()).hexdigest()


def run(folder, *args):
    subprocess.run([os.environ["PROGRAM"], *map(str, args)], cwd=folder, check=True, capture_output=True)


class PageTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.downloads = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.demo = Path(cls.enterClassContext(tempfile.TemporaryDirectory())) / "odexa-demo"
        run(cls.demo.parent, "demo")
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

    def make_pack(self, company):
        """In the demo, "answers" kept 7 of its 24 copies too long, and "search" none."""
        pack = self.scratch / company / "pack"
        pack.parent.mkdir()
        run(self.demo / "portfolio", "archive", "pack", "--archive", "evidence.db", "--principal", "urn:example:" + company, "--out", pack)
        return pack

    def choose_folder(self, folder):
        return self.choose(folder, chooser="#folder")

    def assert_overall(self, tone, headline, *phrases):
        overall = self.find("#overall")
        self.assertEqual((overall.get_attribute("class"), self.find("#headline").text), ("verdict " + tone, headline), overall.text)
        for phrase in phrases:
            self.assertIn(phrase, overall.text)

    def texts(self, selector):
        return [found.text for found in self.browser.find_elements(By.CSS_SELECTOR, selector)]

    def save_report(self):
        """Returns the report of the first card."""
        link = self.find("#results .save")
        saved = self.downloads / link.get_attribute("download")
        link.send_keys(Keys.ENTER)
        self.wait.until(lambda _: saved.exists() and "</html>" in saved.read_text())
        return saved.read_text()

    def open_report(self):
        """Presses the button that has the focus, and returns to the page when the test ends."""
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
        self.assertIn("with urn:org:acme", result["text"])
        self.assertIn("It has no trusted stamp", result["text"])
        self.assert_overall("bad", "Yes.", "Was the content kept too long? Yes.", "1 bundle: 1 valid.", digest(trust))
        self.assertIn(result["snapshot_id"], self.save_report())

    def test_a_tampered_bundle_with_markup_in_its_name(self):
        bundle, trust = case(CASES, "kept-too-long")
        data = bytearray(bundle.read_bytes())
        data[len(data) // 2] ^= 1
        tampered = self.scratch / ("<img src=x>" + BUNDLE)
        tampered.write_bytes(data)
        results = self.choose(bundle, tampered, trust)
        self.assertEqual({result["bundle"]: result["valid"] for result in results}, {bundle.name: True, tampered.name: False})
        self.assert_overall("bad", "Yes.", "2 bundles: 1 valid, 1 not valid.")
        self.assertIn(tampered.name, self.find("#results").text)
        self.assertEqual(self.browser.find_elements(By.TAG_NAME, "img"), [])

    def test_a_stamped_bundle_that_is_dropped(self):
        bundle, trust = case(DATED, "agent-key-lost-after-stamp")
        [result] = self.drop(bundle, trust, f"{bundle}.ers")
        self.assertEqual(result["stamped_at"], "2026-03-01T12:33:20Z")
        self.assertIn("was stamped on 1 Mar 2026 12:33:20 UTC by", result["text"])
        self.assertIn("The stamp is older", result["text"])
        self.assertNotIn("no trusted stamp", result["text"])

    def test_a_stamp_that_is_cut_short_hides_no_breach(self):
        theft = self.demo / "theft"
        cut = self.scratch / f"breach{BUNDLE}.ers"
        cut.write_bytes((theft / cut.name).read_bytes()[:200])
        [result] = self.choose(theft / f"breach{BUNDLE}", theft / "trust.json", cut)
        self.assertIn("Valid, but its stamp is not. Was the content kept too long? Yes.", result["text"])
        self.assertIn("bad_stamp", result["text"])
        self.assert_overall("bad", "Yes.", "1 with a stamp that cannot be used")

    def test_a_fork_is_on_both_cards_and_in_the_saved_report(self):
        results = self.choose(HISTORY / "trust.json", HISTORY / f"second{BUNDLE}", HISTORY / f"fork{BUNDLE}")
        self.assertEqual([(result["history"], result["answer"]) for result in results], [("fork", "cannot_tell")] * 2)
        self.assert_overall("bad", "Cannot tell.", "2 contradicted by another bundle")
        report = self.save_report()
        for phrase in ("<strong>Cannot tell.</strong>", "history has 1 fork", f"second{BUNDLE}"):
            self.assertIn(phrase, report)

    def test_a_whole_pack_as_a_folder_and_as_a_zip(self):
        pack = self.make_pack("search")
        zipped = shutil.make_archive(pack, "zip", pack.parent, pack.name)
        for choose in (lambda: self.choose_folder(pack), lambda: self.choose(zipped)):
            self.start_again()
            choose()
            self.assert_overall("good", "No.", "6 agreements with urn:example:search", digest(pack / "trust.json"))
            self.assertIn(digest(pack / "SHA256SUMS"), self.find("#packs").text)
            self.assertIn("SHA256SUMS is not signed", self.find("#packs").text)
        self.look_at("whole-pack")

    def test_a_pack_without_its_breaches(self):
        pack = self.make_pack("answers")
        breaches = [result["bundle"] for result in self.choose_folder(pack) if result["answer"] == "exceeded"]
        self.assertEqual(len(breaches), 4)
        for name in breaches:
            (pack.parent / name).unlink()
        self.choose_folder(pack)
        self.assert_overall("bad", "Cannot tell.", "2 bundles: 2 valid.", "Files differ from SHA256SUMS in 1 pack.")
        self.assertEqual(self.texts("#packs li"), [name.replace("pack/", "missing: ") for name in breaches])
        self.look_at("cut-pack")

    def test_every_other_change_to_a_pack(self):
        pack = self.make_pack("search")
        first, second, *_ = sorted(pack.glob("bundles/*.zst"))
        stamp = max(pack.glob("bundles/*.ers"))
        stamp.unlink()
        shutil.copy(second, first)
        shutil.copy(second, pack / "bundles" / f"added{BUNDLE}")
        (pack / "index.html").write_text("<p>No.</p>")
        self.choose(shutil.make_archive(pack, "zip", pack))
        self.assert_overall("bad", "Cannot tell.")
        differences = [f"missing: bundles/{stamp.name}", f"changed: bundles/{first.name}", "changed: index.html", f"unlisted: bundles/added{BUNDLE}"]
        self.assertEqual(self.texts("#packs li"), differences)

    def test_a_pack_whose_index_cannot_tell(self):
        self.choose_folder(FIXTURES / "pack" / "left-out")
        self.assert_overall("warning", "Cannot tell.", "untrusted agreements", "1 bundle: 1 valid.")

    def test_two_packs_of_one_name_each_keep_their_trust_file(self):
        pack, other = self.make_pack("answers"), self.scratch / "pack"
        shutil.copytree(FIXTURES / "pack" / "fallback", other)
        self.choose_folder(pack)
        self.choose_folder(other)
        self.assert_overall("bad", "Yes.", "7 bundles: 7 valid.", "2 companies", digest(pack / "trust.json"), digest(other / "trust.json"))
        self.assertEqual(self.texts("#packs h3"), ["pack", "pack (2)"])

    def test_a_packs_bundles_and_then_the_pack_count_once(self):
        pack = self.make_pack("answers")
        self.choose_folder(pack / "bundles")
        self.choose_folder(pack)
        self.assert_overall("bad", "Yes.", "7 of 24 copies", "6 bundles: 6 valid.")

    def test_a_stray_json_file_blocks_nothing(self):
        self.choose(*case(CASES, "kept-too-long"), DATED / "cases.json")
        self.assert_overall("bad", "Yes.")
        self.assertIn("cases.json: it is not a trust file", self.find("#passed-over").get_attribute("textContent"))

    def test_the_links_in_an_opened_report(self):
        self.choose(*case(CASES, "kept-too-long"))
        self.browser.execute_script("document.querySelector('#results .open').focus()")
        self.open_report()
        self.find("a[href='#findings']").click()
        self.wait.until(lambda browser: browser.execute_script("return document.querySelector(':target')?.id") == "findings")
        self.assertGreater(self.browser.execute_script("return scrollY"), 0)
        self.assertIn("urn:org:acme", self.find("h1").text)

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
            for width in (1200, 390, 340):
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
