// Hashes, HMAC, PBKDF2, AES and encodings, through bcrypt and through CryptoAPI.
// @targets mingw
// @link -lbcrypt -lcrypt32
#include "show.h"

#include <bcrypt.h>
#include <wincrypt.h>

static BYTE key_bytes[32] = "a key that is thirty-two long...", message[] = "abc", out[64];

static void show_bytes(const char *name, DWORD count) {
    printf("%s ", name);
    for (DWORD i = 0; i < count; i++) printf("%02x", out[i]);
    puts("");
}

static void bcrypt_hashes(void) {
    static const WCHAR *const names[] = {L"MD4", L"MD5", L"SHA1", L"SHA256", L"SHA384", L"SHA512"};
    for (int i = 0; i < 12; i++) {
        BCRYPT_ALG_HANDLE algorithm;
        BCRYPT_HASH_HANDLE hash, copy;
        ULONG size, written, keyed = i % 2;
        BCryptOpenAlgorithmProvider(&algorithm, names[i / 2], NULL, keyed ? BCRYPT_ALG_HANDLE_HMAC_FLAG : 0);
        BCryptGetProperty(algorithm, BCRYPT_HASH_LENGTH, (BYTE *)&size, sizeof size, &written, 0);
        BCryptCreateHash(algorithm, &hash, NULL, 0, keyed ? key_bytes : NULL, keyed * 5, 0);
        BCryptHashData(hash, message, 1, 0);
        BCryptDuplicateHash(hash, &copy, NULL, 0, 0);
        BCryptHashData(copy, message + 1, 2, 0);
        BCryptFinishHash(copy, out, size, 0);
        printf("%ls", names[i / 2]), show_bytes(keyed ? " HMAC" : "", size);
        BCryptDestroyHash(hash), BCryptDestroyHash(copy);
        if (i == 7) {
            SHOW(BCryptDeriveKeyPBKDF2(algorithm, key_bytes, 5, message, 3, 100, out, 40, 0));
            show_bytes("PBKDF2", 40);
            SHOW(BCryptHash(algorithm, key_bytes, 5, message, 3, out, size));
            show_bytes("at once", size);
            SHOW_HEX(BCryptGetProperty(algorithm, BCRYPT_ALGORITHM_NAME, out, 2, &written, 0));
            SHOW(written);
        }
        BCryptCloseAlgorithmProvider(algorithm, 0);
    }
    BOOLEAN fips = 1;
    SHOW(BCryptGetFipsAlgorithmMode(&fips) + fips);
}

static void bcrypt_aes(const WCHAR *mode, BOOL chained) {
    BCRYPT_ALG_HANDLE algorithm;
    BCRYPT_KEY_HANDLE key;
    BYTE vector[16] = {1, 2, 3}, *iv = chained ? vector : NULL;
    ULONG size;
    BCryptOpenAlgorithmProvider(&algorithm, BCRYPT_AES_ALGORITHM, NULL, 0);
    SHOW(BCryptSetProperty(algorithm, BCRYPT_CHAINING_MODE, (BYTE *)mode, sizeof BCRYPT_CHAIN_MODE_CBC, 0));
    SHOW(BCryptGenerateSymmetricKey(algorithm, &key, NULL, 0, key_bytes, chained ? 32 : 16, 0));
    SHOW_HEX(BCryptEncrypt(key, key_bytes, 20, NULL, iv, chained * 16, out, 64, &size, 0));
    SHOW_HEX(BCryptEncrypt(key, key_bytes, 20, NULL, iv, chained * 16, out, 16, &size, BCRYPT_BLOCK_PADDING));
    SHOW(BCryptEncrypt(key, key_bytes, 20, NULL, iv, chained * 16, out, 64, &size, BCRYPT_BLOCK_PADDING));
    show_bytes("AES", size);
    BYTE again[16] = {1, 2, 3};
    char plain[33] = "";
    SHOW(BCryptDecrypt(key, out, size, NULL, chained ? again : NULL, chained * 16, (BYTE *)plain, 32, &size, BCRYPT_BLOCK_PADDING));
    printf("%.*s\n", (int)size, plain);
    SHOW(BCryptDestroyKey(key));
}

static void legacy(void) {
    HCRYPTPROV context;
    HCRYPTHASH hash, copy;
    HCRYPTKEY key;
    DWORD size;
    SHOW(CryptAcquireContext(&context, NULL, NULL, PROV_RSA_AES, CRYPT_VERIFYCONTEXT));
    SHOW_ERROR(CryptCreateHash(context, 0x8fff, 0, 0, &hash));
    for (int i = 0; i < 2; i++) {
        CryptCreateHash(context, i ? CALG_SHA_256 : CALG_SHA1, 0, 0, &hash);
        CryptHashData(hash, message, 3, 0);
        SHOW(CryptDuplicateHash(hash, NULL, 0, &copy));
        SHOW_ERROR(CryptGetHashParam(copy, HP_HASHVAL, out, (size = 3, &size), 0));
        SHOW(CryptGetHashParam(copy, HP_HASHVAL, out, &size, 0));
        show_bytes("hash", size);
        SHOW_ERROR(CryptHashData(copy, message, 3, 0));
        SHOW(CryptDeriveKey(context, i ? CALG_AES_128 : CALG_AES_256, hash, 0, &key));
        SHOW(CryptSetKeyParam(key, KP_IV, key_bytes, 0));
        memcpy(out, key_bytes, size = 20);
        SHOW(CryptEncrypt(key, 0, TRUE, 0, out, &size, sizeof out));
        show_bytes("derived AES", size);
        SHOW(CryptDecrypt(key, 0, TRUE, 0, out, &size));
        printf("%.*s\n", (int)size, out);
        SHOW(CryptDestroyKey(key) + CryptDestroyHash(hash) + CryptDestroyHash(copy));
    }
    struct { BLOBHEADER header; DWORD size; char bytes[16]; } blob = {{PLAINTEXTKEYBLOB, 2, 0, CALG_RC2}, 16, "sixteen byte key"};
    HMAC_INFO choice = {CALG_SHA1};
    SHOW(CryptImportKey(context, (BYTE *)&blob, sizeof blob, 0, CRYPT_IPSEC_HMAC_KEY, &key));
    SHOW(CryptCreateHash(context, CALG_HMAC, key, 0, &hash) && CryptSetHashParam(hash, HP_HMAC_INFO, (BYTE *)&choice, 0));
    SHOW(CryptHashData(hash, message, 3, 0) && CryptGetHashParam(hash, HP_HASHVAL, out, (size = 64, &size), 0));
    show_bytes("HMAC", size);
}

static void encodings(void) {
    static const DWORD formats[] = {CRYPT_STRING_BASE64, CRYPT_STRING_BASE64HEADER | CRYPT_STRING_NOCR};
    for (int i = 0; i < 2; i++) {
        TCHAR text[200];
        DWORD length, size = sizeof out, format;
        SHOW(CryptBinaryToString(key_bytes, 32, formats[i], NULL, &length) * length);
        SHOW(CryptBinaryToString(key_bytes, 32, formats[i], text, &length) * length);
        SHOW_TEXT(text);
        SHOW(CryptStringToBinary(text, 0, CRYPT_STRING_BASE64_ANY, out, &size, NULL, &format));
        printf("%.*s %lu\n", (int)size, out, format);
    }
}

int main(void) {
    bcrypt_hashes();
    bcrypt_aes(BCRYPT_CHAIN_MODE_CBC, TRUE);
    bcrypt_aes(BCRYPT_CHAIN_MODE_ECB, FALSE);
    legacy();
    encodings();
    return 0;
}
