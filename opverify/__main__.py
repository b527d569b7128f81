import sys

from opverify.service.cli import main

sys.exit(main())
