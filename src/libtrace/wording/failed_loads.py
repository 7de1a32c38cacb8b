"""Explains a failed load: its real cause, the evidence, and the fix."""

import math

from libtrace.events import Copy, Link
from libtrace.findings import Detail
from libtrace.knowledge.fixes import VISUAL_RUNTIME_UPDATE
from libtrace.knowledge.paths import file_name
from libtrace.loader.fitness import Flaw, Unfit
from libtrace.loader.search import Place, SearchRule, dll_flags, searches_added_folders
from libtrace.model import Crash, FailedLoad, Lifetime, Process, Run
from libtrace.model.failures import is_invalid_request, misfit_behind, raised_for, search_of, symptom_of
from libtrace.model.linkage import Linkage
from libtrace.model.load_outcome import is_by_foreign_interface
from libtrace.vocabulary.verdicts import Cause
from libtrace.wording import describe
from libtrace.wording.grammar import alternative
from libtrace.wording.misfits import (
    LIBOMP,
    VISUAL_RUNTIME,
    account_of,
    executable_stack_fix,
    has_new_abi,
    libomp_fix,
    missing_library_fix,
    near_match_fix,
    undefined_symbol_fix,
)
from libtrace.wording.ownership import add_to_search, copy_of, copy_words, loader_words, owner_name, reorder
from libtrace.wording.search import place_words, places_words, rule_words

HOGS_SHOWN = 5
OPTIONAL_STATIC_TLS = 512  # glibc's default
FLAW_WORDS = {
    Flaw.DAMAGED: "no library, or a damaged one",
    Flaw.OTHER_SYSTEM: "a library for {}",
    Flaw.OTHER_PROCESSOR: "built for {}",
}


def _version(copy: Copy) -> list[int]:
    return [int(part) for part in (copy.file_version or "").split(".") if part.isdecimal()]


class Explanation:
    """Its public attributes are what a finding says of the load."""

    def __init__(self, run: Run, process: Process, failed: FailedLoad, linkage: Linkage) -> None:
        self._run, self._process, self._failed, self._linkage = run, process, failed, linkage
        self._symptom, self._search = symptom_of(failed), search_of(run, failed)
        self._record, chain = self._search.record, self._search.record.chain
        self._last = chain[-1] if chain else Link(self._symptom.subject or "")
        self._user = chain[-2].copy if len(chain) > 1 else None
        self.library = file_name(failed.name or "") or None
        self._name = self.library or "a library"
        self.cause, self.message, self.fix = self._symptom.cause, "", ""
        self.path = chain[0].copy.path if chain and chain[0].copy else None
        self.symbol: str | None = None
        self.details: list[Detail] = []
        self.other_copies: list[Detail] = []  # those of `details` that name a file which would work
        self.likely: list[str] = []
        self.to_preload: str | None = None  # the file that must come first, where the fix is an order
        self._has_other_abi = False
        self._explain()

    def _add(self, label: str, text: str) -> None:
        self.details.append(Detail(label, text))

    def _say(self, cause: Cause, words: str, fix: str) -> None:
        self.cause, self.message, self.fix = cause, f"{self._name} {words}", fix

    @property
    def _user_words(self) -> str:
        """Who needs the last of the chain."""
        user = self._record.chain[-2].name if len(self._record.chain) > 2 else None
        return f"its dependency {user}" if user else "it"

    def _explain(self) -> None:
        links = [link for link in self._record.chain if link.name]
        if len(links) > 1:
            self._add("chain", " needs ".join(file_name(link.name) for link in links))
        if self._user:
            self._add("needed by", copy_words(self._user))
        cause = self._symptom.cause
        if self._last.copy and self._search.unfit:
            self._unfit(self._last.copy, self._search.unfit)
        elif cause in (Cause.NOT_FOUND, Cause.MISSING_DEPENDENCY):
            self._missing()
        elif cause in (Cause.VERSION_MISMATCH, Cause.UNDEFINED_SYMBOL):
            self._lacking()
        elif cause == Cause.STATIC_TLS:
            self._static_tls()
        elif cause == Cause.EXECUTABLE_STACK:
            copy = self._last.copy or Copy(self._last.name)
            who = "asks" if file_name(copy.path) == self._name else f"needs {file_name(copy.path)}, which asks"
            self._say(cause, f"{who} for an executable stack, which this system refuses", executable_stack_fix(copy))
        elif cause == Cause.INIT_FAILED:
            self._init_failed(self._process.fault_during(self._failed))
        else:
            said = self._failed.message.removeprefix(f"{self._failed.name}: ")
            fix = "Install a build of its package that is made for this system."
            if is_invalid_request(self._failed):
                fix = "Check the flags of the load (winmode). To search the DLL's own folder, give its full path."
            self._say(cause, f"could not be loaded: {said}", fix)
        self._name_delayed_user()
        self._lead_with_misfit()
        self._add("loader", self._failed.message)

    def _name_delayed_user(self) -> None:
        raised = raised_for(self._process, self._failed)
        if raised and (user := raised.innermost_library):
            self.message = f"{user.name} delay-loads {self._name}, which {self.message.removeprefix(f'{self._name} ')}"
            copy = copy_of(self._run, user)
            self.details.insert(0, Detail("delayed by", copy_words(copy)))
            if self.cause == Cause.NOT_FOUND and not self.other_copies:  # the name is not the program's choice
                self.fix = missing_library_fix([self._name], copy.package, self._run.system.name)

    def _lead_with_misfit(self) -> None:
        """A copy that would work, or another C++ ABI, says more than that it was built for something else."""
        misfit = misfit_behind(self._run, self._failed)
        if misfit is None or (not misfit.wanted and (self._has_other_abi or self.other_copies)):
            return
        symptom, account = self.message, account_of(misfit)
        self.cause, self.message, self.fix = account.cause, account.message, account.fix
        self.details = [*account.details, Detail("symptom", symptom)]

    def _copies(self, label: str) -> Copy | None:
        for copy in self._record.copies:
            self._add(label, copy_words(copy))
            self.other_copies.append(self.details[-1])
        return next(iter(self._record.copies), None)

    @property
    def _searches_added_folders(self) -> bool:
        failure = self._failed.failure
        return searches_added_folders(dll_flags(failure.flags or 0, failure.default_flags or 0))

    def _is_in_added_folder(self, copy: Copy) -> bool:
        return any(Place(SearchRule.ADDED_FOLDER, each).holds(copy.path) for each in self._failed.dll_directories)

    def _bring(self, copy: Copy) -> str:
        """How to have the load take that copy."""
        if not self._run.is_windows or self._searches_added_folders:
            return add_to_search(self._run, copy)
        load_first, caller = f'ctypes.CDLL(r"{copy.path}")', next(iter(self._failed.moment.native_callers), None)
        if self._is_in_added_folder(copy) and caller and caller.is_bridge and is_by_foreign_interface(self._failed):
            return (
                f"Drop winmode={self._failed.failure.flags or 0}, with which the folders of os.add_dll_directory "
                f"are not searched. Or load that copy first: {load_first}"
            )
        return f"This load does not search the folders of os.add_dll_directory. Load that copy first: {load_first}"

    def _missing(self) -> None:
        missing, chain = file_name(self._last.name) or self._name, self._record.chain
        if self._record.searched:
            self._add("searched", places_words(self._search.searched))
        copy = self._copies("exists")
        if self._run.is_windows and not chain and self._record.name:
            words = "is there, and so are its dependencies; one that it loads as it starts may not be"
            return self._say(Cause.OTHER, words, "See the other failed loads of this process in `libtrace report`.")
        if len(chain) < 2 and missing == self._name:
            fix = "Check the name, or install the package that has it."
            if copy:
                fix = self._bring(copy) if self._record.searched else f"Load it from {copy.path}."
            return self._say(Cause.NOT_FOUND, "was not found", fix)
        names = [missing, *self._record.also_missing]
        asked = chain[0].copy if chain else None
        user = next((each.package for each in (self._user, asked) if each and each.package), None)
        fix = missing_library_fix(names, user, self._run.system.name)
        if missing == LIBOMP:
            fix = libomp_fix(self._failed.message, user)
        words = f"is there, but {self._user_words} needs {missing}, which was not found"
        return self._say(Cause.MISSING_DEPENDENCY, words, self._bring(copy) if copy else fix)

    def _unfit(self, copy: Copy, unfit: Unfit) -> None:
        self._add("found", f"{copy_words(copy)}{self._rule_words()}")
        better, is_foreign = self._copies("would work"), unfit.flaw is not Flaw.DAMAGED
        how = f"in a build for this system, on {self._run.processor.title}" if is_foreign else "again"
        fix = f"Install {owner_name(copy)} {how}."
        if better and (is_foreign or not copy.package):
            fix = self._other_copy_fix(copy, better)
        words = f"needs {self._last.name}, and the copy that was found is" if self._user else "is"
        self._say(
            Cause.WRONG_ARCHITECTURE if is_foreign else Cause.OTHER,
            f"{words} {FLAW_WORDS[unfit.flaw].format(unfit.made_for)}",
            fix,
        )

    def _rule_words(self) -> str:
        place = self._place_of_last()
        by = f", from {place_words(place)}" if place and place.rule is not SearchRule.BY_PATH else ""
        earlier = self._earlier()
        return f", already {loader_words(self._run, self._linkage, earlier)}{by}" if earlier else by

    def _earlier(self) -> Lifetime | None:
        place = self._search.found_at
        was_loaded = place is not None and place.rule is SearchRule.ALREADY_LOADED
        return self._linkage.mapped_as(self._last.name, self._failed.start_time) if was_loaded else None

    def _place_of_last(self) -> Place | None:
        earlier = self._earlier()
        return self._linkage.origin(earlier).found if earlier else self._search.found_at

    def _turn_of(self, copy: Copy) -> float:
        """In the search that the load makes by itself. The cache lists the system's folders."""
        path = f"{copy.folder}/" if copy.folder else copy.path
        return next((turn for turn, each in enumerate(self._search.searched) if each.holds(path)), math.inf)

    def _other_copy_fix(self, used: Copy, better: Copy | None) -> str:
        asked, earlier, place = self._record.chain[0].copy or Copy(self._name), self._earlier(), self._place_of_last()
        upgrade = f"Upgrade {owner_name(used)}, or"
        if better is None:
            return f"{upgrade} install a build of {owner_name(self._user or asked)} that is made for it."
        if (
            place
            and place.rule in (SearchRule.LIBRARY_PATH, SearchRule.PATH, SearchRule.PRELOAD)
            and self._turn_of(better) < math.inf
        ):
            return f"Remove {place.folder or self._last.name} from {rule_words(place)}."
        if earlier and earlier.load and (self._run.is_windows or self._turn_of(better) < self._turn_of(used)):
            self.to_preload = better.path
            return reorder(self._run, asked, self._linkage.chain(earlier)[-1])
        if not self._run.is_windows and place and place.rule in (SearchRule.RPATH, SearchRule.BY_PATH):
            self.to_preload = better.path
            return f"{upgrade} start the program with LD_PRELOAD={better.path}; LD_LIBRARY_PATH would come too late."
        return self._bring(better)

    def _lacking(self) -> None:
        lacking = self._record.lacking or self._symptom.symbol or self._symptom.version or "a function"
        cause, used, near = self._symptom.cause, self._last.copy, self._record.near_match
        self.symbol = lacking if self._symptom.symbol or (self._run.is_windows and self._record.lacking) else None
        if used:
            self._add("used", f"{copy_words(used)}{self._rule_words()}")
            words = f"is there, but {self._user_words} needs {lacking}, which this copy of {self._last.name} lacks"
            self._say(cause, words, self._other_copy_fix(used, self._copies("would work")))
        else:
            user = owner_name(self._user or Copy(self._name))
            fix = undefined_symbol_fix(lacking, user)
            if definer := self._copies("has it"):
                fix = f"Link {user} to {file_name(definer.path)}, or load that first with RTLD_GLOBAL."
            self._say(cause, f"is there, but {self._user_words} needs {lacking}, which none of its libraries has", fix)
        if near:
            self._near_match(lacking, *near)

    def _near_match(self, wanted: str, alike: str, copy: Copy) -> None:
        self._add("near match", f"{alike}, in {copy_words(copy)}")
        user = owner_name(self._user or Copy(self._name))
        self.fix = near_match_fix(wanted, alike, user, owner_name(copy))
        self._has_other_abi = ("(" in wanted) == ("(" in alike) and has_new_abi(wanted) != has_new_abi(alike)
        if self._has_other_abi:
            age = "new" if has_new_abi(wanted) else "old"
            self._add("C++ ABI", f"they differ: {user} has the {age} one, and {owner_name(copy)} the other")

    def _static_tls(self) -> None:
        run, short = self._run, file_name(self._symptom.subject or self._name)
        libraries = self._failed.image.lifetimes
        sizes = {each: size for each in libraries if each.load and (size := run.facts_of(each).static_tls)}
        optional = [each for each in libraries if each.file in run.optional_tls and each not in sizes]
        takers = [each for each in optional if run.optional_tls[each.file] <= OPTIONAL_STATIC_TLS]
        sizes |= {each: run.optional_tls[each.file] for each in takers}
        wanted = next((sizes[each] for each in reversed(sizes) if each.name == short and each.rolled_back), None)
        hogs = sorted(
            (each for each in sizes if each.is_mapped_at(self._failed.start_time)), key=lambda each: -sizes[each]
        )
        if wanted:
            self._add("needs", f"{wanted:,} bytes, for {short}")
        for hog in hogs[:HOGS_SHOWN]:
            self._add(
                "took",
                f"{sizes[hog]:,} bytes: {copy_words(copy_of(run, hog))}, {loader_words(run, self._linkage, hog)}",
            )
        if any(hog in takers for hog in hogs):
            self._add("inferred", "glibc gives static TLS to libraries with TLS descriptors, while it has any")
        room = (
            sum(sizes[each] for each in sizes if each.rolled_back and each.load_time >= self._failed.start_time) + 2048
        )
        fix = f"Start the program with GLIBC_TUNABLES=glibc.rtld.optional_static_tls={room} (from glibc 2.32)"
        path = self._last.copy.path if self._last.copy else self._symptom.subject
        self.to_preload = path
        fix = f"{fix}, or with LD_PRELOAD={path}." if path or self.library else "Import its package before the others."
        if first := next((each for each in takers if each in hogs), None):
            asked = (self._record.chain[0].copy if self._record.chain else None) or Copy(self._name)
            other_order = reorder(run, asked, self._linkage.chain(first)[-1])
            fix = f"{other_order} {first.name} works without static TLS. {alternative(fix)}"
        taken = f"; {hogs[0].name} took the most" if hogs else ""
        who = "needs" if short == self._name else f"needs {short}, which needs"
        self._say(Cause.STATIC_TLS, f"{who} static TLS, and too little is left{taken}", fix)

    def _init_failed(self, fault: Crash | None) -> None:
        run, libraries = self._run, self._failed.image.lifetimes
        during = [each for each in libraries if self._failed.start_time <= each.load_time <= self._failed.moment.time]
        entry = fault.moment.called_by_loader if fault else None
        starter = entry.library if entry else next((each for each in during if each.refused), None)
        self.path = self.path or next((each.path for each in during if not each.requested), None)
        whose = f"the initializer of {starter.name}" if starter else "an initializer"
        words, fix = f"did not load, as {whose} failed", "See what it needs as it starts, or tell its maintainers."
        if starter:
            self._add("starting", copy_words(copy_of(run, starter)))
        culprit = next((frame for frame in fault.moment.native if not frame.is_system), None) if fault else None
        if fault and culprit and (library := culprit.library):
            used = copy_of(run, library)
            self._add("fault", f"{fault.fault.signal} in {describe.exact_place(run, culprit)}")
            self.symbol, words = run.symbol_name(culprit), f"did not load, as {whose} faulted"
            if library is not starter:
                self._add("used", f"{copy_words(used)}, {loader_words(run, self._linkage, library)}")
                words += " in " + " ".join(filter(None, (library.name, used.file_version)))
                fix = self._fix_for_fault_in(used, library)
        self._say(Cause.INIT_FAILED, words, fix)

    def _fix_for_fault_in(self, used: Copy, library: Lifetime) -> str:
        newer = [copy for copy in self._record.copies if _version(copy) > _version(used)]
        for copy in newer:
            self._add("newer", copy_words(copy))
        is_earlier = library.load is not None and library.load_time < self._failed.start_time
        passed_over = [] if self._searches_added_folders else list(filter(self._is_in_added_folder, newer))
        if passed_over and not is_earlier:
            return self._bring(passed_over[0])
        asked = (self._record.chain[0].copy if self._record.chain else None) or Copy(self._name)
        other_order = reorder(self._run, asked, self._linkage.chain(library)[-1]) if is_earlier else None
        if library.name.lower().startswith(VISUAL_RUNTIME):
            return self._fix_for_old_runtime(used, newer, other_order)
        return f"Upgrade {owner_name(used)}." + (f" {alternative(other_order)}" if other_order else "")

    def _fix_for_old_runtime(self, used: Copy, newer: list[Copy], other_order: str | None) -> str:
        """An update of the Redistributable changes only the system's copy, and an order only helps a search."""
        if any(place.rule is SearchRule.SYSTEM and place.holds(used.path) for place in self._search.searched):
            return VISUAL_RUNTIME_UPDATE
        others = (each for each in self._record.copies if self._turn_of(each) < math.inf)
        next_copy = min(others, key=self._turn_of, default=None)
        next_turn = self._turn_of(next_copy) if next_copy else len(self._search.searched)
        first = "" if next_copy in newer else f"{VISUAL_RUNTIME_UPDATE} Then: "
        if other_order and next_turn < self._turn_of(used):
            return f"{first}{other_order}"
        if used.package:
            return f"Upgrade {used.package.name}."
        return f"{first}Rename or remove {used.path}, which Windows finds before any newer copy."
