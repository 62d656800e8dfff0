from .conventions import Categories as Categories
from .errors import GridcastError as GridcastError
from .seasons import Season as Season
