"""Tells files from pages, where no routes say what an app renders."""

_EXTENSIONS = frozenset(
    """
    apng avif bmp cur gif heic ico jfif jpeg jpg png psd svg tif tiff webp
    css js json map mjs swf wasm webmanifest  eot otf ttf woff woff2
    avi flac flv m3u8 m4a m4v mkv mov mp3 mp4 mpeg mpg ogg ogv wav webm wmv
    atom csv ics rss txt xml xsl  doc docx epub odp ods odt pdf ppt pptx rtf xls xlsx
    7z apk bz2 deb dmg exe gem gz iso jar msi rar rpm tar tgz whl xz zip
    """.split()  # noqa: SIM905
)


def is_file(target: str) -> bool:
    return target.partition("?")[0].rpartition(".")[2].lower() in _EXTENSIONS
