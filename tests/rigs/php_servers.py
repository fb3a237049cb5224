"""Debian's php-fpm, Apache and MediaWiki, run from a folder of unpacked packages.

Each function gives a command. There, `folder` is /tmp and tests/workloads/php is /app.
"""

import random
import shlex
import shutil
import subprocess

from rigs.kernels import ARCH, debian_root
from rigs.workloads import SOURCES

PACKAGES = ("php8.2-cli", "php8.2-fpm", "php8.2-opcache", "php-excimer", "libapache2-mod-php8.2",
            "libapache2-mod-wsgi-py3", "apache2-bin", "mediawiki", "php8.2-sqlite3", "php8.2-intl",
            "php8.2-mbstring", "php8.2-xml", "coreutils")
EXTENSIONS = ("pdo", "pdo_sqlite", "mbstring", "intl", "ctype", "iconv", "fileinfo", "xml", "dom",
              "xmlreader", "tokenizer", "posix", "excimer")
OPCACHE = "zend_extension=opcache\nopcache.file_update_protection=0\n"
JIT = OPCACHE + "opcache.jit=tracing\nopcache.jit_buffer_size=64M\n"
PHP = ("php8.2", "-c", "/tmp/php.ini")

# Workers come and go.
FPM = """
[global]
error_log = /tmp/fpm.log
[www]
listen = /tmp/fpm.socket
clear_env = no
pm = static
pm.max_children = 2
pm.max_requests = {requests}
"""
APACHE = """
ServerName localhost
Listen 127.0.0.1:{port}
PidFile /tmp/apache.pid
ErrorLog /tmp/apache.log
DefaultRuntimeDir /tmp
User nobody
Group nogroup
LoadModule mpm_prefork_module /usr/lib/apache2/modules/mod_mpm_prefork.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
LoadModule php_module /usr/lib/apache2/modules/libphp8.2.so
LoadModule wsgi_module /usr/lib/apache2/modules/mod_wsgi.so
StartServers 2
MinSpareServers 1
MaxRequestWorkers 2
DocumentRoot /app
WSGIScriptAlias /text /app/wsgi.py
<Files *.php>
  SetHandler application/x-httpd-php
</Files>
"""
WIKI = "/usr/share/mediawiki"
PAGES = ("title=Coal", "title=Main_Page", "title=Special:RecentChanges",
         "title=Coal&action=history", "search=ember", "title=Coal&action=edit")


def inside(folder, *words):
    root = debian_root("bookworm", ARCH, *PACKAGES)
    binds = {"tmp": folder, "app": SOURCES / "php", "dev": "/dev"}
    for name in binds:
        (root / name).mkdir(exist_ok=True)
    (root / "etc/passwd").write_text("root:x:0:0::/:\nnobody:x:65534:65534::/:\n")
    (root / "etc/group").write_text("root:x:0:\nnogroup:x:65534:\n")
    mounts = [shlex.join(["mount", "--rbind", str(here), str(root / name)])
              for name, here in binds.items()]
    return ["unshare", "--mount", "sh", "-ec", "\n".join([*mounts, 'exec chroot "$@"']), "sh",
            str(root), "env", "MW_CONFIG_FILE=/tmp/LocalSettings.php", *map(str, words)]


def configure(folder, settings):
    extensions = "".join(f"extension={each}\n" for each in EXTENSIONS)
    (folder / "php.ini").write_text(extensions + settings)


def fpm(folder, requests):
    """Each worker ends after that many."""
    (folder / "fpm.conf").write_text(FPM.format(requests=requests))
    return inside(folder, "php-fpm8.2", "-FR", "-y", "/tmp/fpm.conf", "-c", "/tmp/php.ini")


def client(folder, seconds, script, *queries):
    return inside(folder, "php8.2", "-n", "/app/client.php", "/tmp/fpm.socket", seconds, script,
                  *queries)


def apache(folder, port):
    (folder / "apache.conf").write_text(APACHE.format(port=port))
    return inside(folder, "apache2", "-DFOREGROUND", "-f", "/tmp/apache.conf")


def article():
    choose = random.Random(1).choice
    words = ("ember", "ash", "'''coal'''", "[[Flame|flames]]", "''soot''", "{{uc:grate}}", "burns")
    table = '{| class="wikitable"\n' + "|-\n| [[Ash]] || 12 || ''warm''\n" * 5 + "|}\n"
    return "".join(f"== Part {n} ==\n{' '.join(choose(words) for _ in range(120))}\n* one\n{table}"
                   for n in range(12))


def install_wiki(folder):
    """On SQLite, with an article that is parsed for each view."""
    subprocess.run(inside(
        folder, "env", "-u", "MW_CONFIG_FILE", *PHP, f"{WIKI}/maintenance/install.php", "--quiet",
        "--dbtype=sqlite", "--dbpath=/tmp/data", "--confpath=/tmp", "--server=http://localhost",
        "--scriptpath=", "--pass=not-a-secret-123", "--skins=Vector", "Wiki", "Admin"),
        stdout=subprocess.DEVNULL, check=True)
    with (folder / "LocalSettings.php").open("a") as settings:
        settings.write("$wgParserCacheType = CACHE_NONE;\n$wgCacheDirectory = '/tmp/cache';\n"
                       "$wgJobRunRate = 0;\n$wgPingback = false;\n")
    subprocess.run(inside(folder, *PHP, f"{WIKI}/maintenance/edit.php", "--quiet", "Coal"),
                   input=article(), text=True, check=True)


def wiki_client(folder, seconds):
    return client(folder, seconds, f"{WIKI}/index.php", *PAGES)


def busy_wiki(folder, seconds):
    """With a client for each worker. `folder` is made anew."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    configure(folder, OPCACHE)
    install_wiki(folder)
    browse = shlex.join(wiki_client(folder, seconds))
    return ["sh", "-c", f"{browse} & {browse} & exec {shlex.join(fpm(folder, requests=0))}"]
