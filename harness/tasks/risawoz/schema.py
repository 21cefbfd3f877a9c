"""The domains, slots and acts, and how a model writes them."""

import re
from collections.abc import Iterable, Mapping

# Each domain's Chinese name, then its slots with theirs. The other languages use the English names.
_NAMES = {
    "attraction": "旅游景点, name 名称, area 区域, type 景点类型, the most suitable people 最适合人群, "
    "consumption 消费, metro station 是否地铁直达, ticket price 门票价格, phone number 电话号码, "
    "address 地址, score 评分, opening hours 开放时间, features 特点",
    "car": "汽车, name 名称, classification 车型, size 级别, number of seats 座位数, brand 厂商, "
    "hybrid 能源类型, 4wd 驱动方式, price 价格, price 价格(万元), series 车系, power level 动力水平, "
    "fuel consumption 油耗水平, parking assist system 倒车影像, cruise control system 定速巡航, "
    "heated seats 座椅加热, ventilated seats 座椅通风, pricerange 所属价格区间",
    "class": "辅导班, class number 班号, level 难度, subject 科目, grade 年级, area 区域, campus 校区, "
    "type 上课方式, start date 开始日期, end date 结束日期, day 每周, start time 上课时间, "
    "end time 下课时间, time 时段, times 课次, hours 课时, classroom 教室地点, teacher 教师, teacher 老师, "
    "price 价格",
    "flight": "飞机, departure 出发地, destination 目的地, date 日期, class cabin 舱位档次, "
    "flight information 航班信息, departure time 起飞时间, arrival time 到达时间, ticket price 票价, "
    "punctuality rate 准点率",
    "hospital": "医院, name 名称, level 等级, general or specialized 类别, public or private 性质, "
    "area 区域, address 地址, phone 电话, registration time 挂号时间, service time 门诊时间, "
    "bus routes 公交线路, metro station 地铁可达, key departments 重点科室, ct ct, 3.0t mri 3.0tmri, dsa dsa",
    "hotel": "酒店, name 名称, area 区域, star 星级, pricerange 价位, hotel type 酒店类型, room type 房型, "
    "parking 停车场, room charge 房费, address 地址, phone number 电话号码, score 评分",
    "movie": "电影, production country or area 制片国家/地区, type 类型, decade 年代, star 主演, "
    "director 导演, title 片名, name list 主演名单, release date 具体上映时间, film length 片长, "
    "douban score 豆瓣评分",
    "pc": "电脑, brand 品牌, computer type 产品类别, usage 分类, memory capacity 内存容量, "
    "screen size 屏幕尺寸, cpu cpu, pricerange 价格区间, series 系列, product name 商品名称, "
    "operating system 系统, game performance 游戏性能, cpu model cpu型号, weight 裸机重量, "
    "gpu category 显卡类别, gpu model 显卡型号, features 特性, colour 色系, standby time 待机时长, "
    "hard disk capacity 硬盘容量, price 价格",
    "restaurant": "餐厅, name 名称, area 区域, cuisine 菜系, pricerange 价位, metro station 是否地铁直达, "
    "per capita consumption 人均消费, address 地址, phone number 电话号码, score 评分, "
    "business hours 营业时间, dishes 推荐菜",
    "train": "火车, departure 出发地, destination 目的地, date 日期, classification 车型, seat type 坐席, "
    "train number 车次信息, duration 时长, departure time 出发时间, arrival time 到达时间, ticket price 票价",
    "tv": "电视剧, production country or area 制片国家/地区, type 类型, decade 年代, star 主演, "
    "director 导演, title 片名, name list 主演名单, premiere time 首播时间, episodes 集数, "
    "episode length 单集片长, douban score 豆瓣评分",
    "weather": "天气, city 城市, date 日期, weather condition 天气, temperature 温度, wind 风力风向, "
    "uv intensity 紫外线强度",
}
_DOMAINS = {names.split(", ")[0]: domain for domain, names in _NAMES.items()} | {"通用": "general"}
_SLOTS = {
    domain: {each.rpartition(" ")[2]: each.rpartition(" ")[0] for each in names.split(", ")[1:]}
    for domain, names in _NAMES.items()
}
SLOTS = {domain: list(dict.fromkeys(slots.values())) for domain, slots in _SLOTS.items()}
ACTS = ("inform", "recommend", "request", "nooffer")
GENERAL_ACTS = ("greeting", "general", "bye")
NOTHING = "none"

State = dict[str, str]
"""Values by "domain-slot"."""
Act = tuple[str, str, str, str]
"""Its kind, domain, slot and value. A general one has only a kind."""

_PAIRS = "|".join(f"{domain} (?:{'|'.join(slots)})" for domain, slots in SLOTS.items()).replace(".", r"\.")
_VALUE = f"(?:{_PAIRS})=[^;\\n]*"
CHANGES_PATTERN = f"{NOTHING}|(?: ?{_VALUE};)+"
ACTS_PATTERN = f"(?: ?(?:(?:{'|'.join(ACTS)}) {_VALUE}|{'|'.join(GENERAL_ACTS)});)+"


def domain_name(name: str) -> str:
    return _DOMAINS.get(name, name.strip().lower())


def slot_name(domain: str, name: str) -> str:
    name = name.strip().lower().replace("_", " ")
    return _SLOTS.get(domain, {}).get(name.replace(" ", ""), name)


def named_state(state: Mapping[str, str]) -> State:
    parts = (
        (domain_name(key.partition("-")[0]), key.partition("-")[2], value) for key, value in state.items()
    )
    return {
        f"{domain}-{slot_name(domain, slot)}": _value(each) for domain, slot, each in parts if each.strip()
    }


def named_acts(acts: Iterable[Act]) -> list[Act]:
    def named(kind: str, domain: str, slot: str, value: str) -> Act:
        kind, domain = re.sub(r"[\W_]", "", kind.lower()), domain_name(domain)
        if kind in GENERAL_ACTS or not slot:
            return kind if kind in GENERAL_ACTS else "general", "", "", ""
        return kind, domain, slot_name(domain, slot), _value(value)

    return list(dict.fromkeys(named(*act) for act in acts)) or [("general", "", "", "")]


def _value(text: str) -> str:
    return " ".join(text.replace(";", ",").split())


def constraints(state: State, domain: str | None) -> dict[str, str]:
    """Of a call to this domain's database, by slot."""
    return {key.partition("-")[2]: value for key, value in state.items() if key.partition("-")[0] == domain}


def write_changes(before: State, after: State) -> str:
    """A slot that is dropped gets no value."""
    changed = (key for key in after | before if before.get(key) != after.get(key))
    return " ".join(f"{key.replace('-', ' ', 1)}={after.get(key, '')};" for key in changed) or NOTHING


def read_changes(before: State, text: str) -> State:
    changes = {
        f"{domain}-{slot}": value for domain, slot, value in re.findall(r"(\w+) ([^=;]+)=([^;]*);", text)
    }
    return named_state(before | {key: value.strip() for key, value in changes.items()})


def write_acts(acts: Iterable[Act]) -> str:
    written = (
        f"{kind} {domain} {slot}={value};" if slot else f"{kind};" for kind, domain, slot, value in acts
    )
    return " ".join(written)


def read_acts(text: str) -> list[Act]:
    return named_acts(re.findall(r"\s*(\w+)(?: (\w+) ([^=;]+)=([^;]*))?;", text[: text.rfind(";") + 1]))
