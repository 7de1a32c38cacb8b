"""Windows' words for a failed load, which Python passes on in the system's language and without their code."""

import re

# A telling part of each. The most specific come first: 1114 speaks of a library too, and 127 of something not found.
_TRANSLATIONS = {
    1114: "initiali[sz]|inicializ|inizializ|inicjow|inicjaliz|инициализ|初始化|初期化|초기화|başlatma",
    182: "operating system cannot run|Betriebssystem kann|exploitation ne peut|sistema opera\\w+ n|система не может"
    "|操作系统无法运行|作業系統無法執行|オペレーティング|운영 체제",
    193: "Win32|^%1 ",
    1455: "paging file|Auslagerungsdatei|pagination|paginaci|paginaç|подкачки|页面文件|分頁檔|ページング|페이징",
    127: "proced[uú]r|procédure|Prozedur|proceso|procedimiento|procedimento|процедур"
    "|的程序|プロシージャ|프로시저|yordam",
    126: "m[oó]dul|moduł|modül|модул|模块|模組|モジュール|모듈",
    14001: "side-by-side|configuration is incorrect|并行配置",
    4551: "Application Control|应用程序控制",
    5: "Access is denied|Zugriff verweigert|Accès refusé|Acceso denegado|Отказано в доступе|拒绝访问",
    998: "Invalid access to memory|内存位置访问无效",
    206: "extension is too long",
    87: "parameter is incorrect|参数错误",
}


def load_error_in(words: str) -> int | None:
    return next((code for code, signs in _TRANSLATIONS.items() if re.search(signs, words, re.IGNORECASE)), None)
